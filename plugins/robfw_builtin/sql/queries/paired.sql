-- Estimators share their samples, so a paired difference is more precise than a difference of means.
-- `unpaired` counts the replicates that are left out, because one of the two failed or has no finite value.
WITH finite AS (
    SELECT experiment, data, contamination, measure, quantity, replicate, estimator, value
    FROM results
    WHERE replicate IS NOT NULL AND abs(value) < 9e999
),
differences AS (
    SELECT experiment, data, contamination, measure, quantity, a.estimator, b.estimator AS other,
        a.value - b.value AS difference,
        avg(a.value - b.value) OVER (
            PARTITION BY experiment, data, contamination, measure, quantity, a.estimator, b.estimator
        ) AS mean
    FROM finite AS a
    JOIN finite AS b USING (experiment, data, contamination, measure, quantity, replicate)
    WHERE a.estimator < b.estimator
),
paired AS (
    SELECT experiment, data, contamination, measure, quantity, estimator, other, min(mean) AS difference,
        sqrt(sum((difference - mean) * (difference - mean)) / (count(*) - 1) / count(*)) AS se,
        count(*) AS pairs
    FROM differences
    GROUP BY experiment, data, contamination, measure, quantity, estimator, other
)
SELECT p.*,
    max(a.replicates + a.failed + a.missing, b.replicates + b.failed + b.missing) - pairs AS unpaired
FROM paired AS p
JOIN summary AS a USING (experiment, data, contamination, measure, quantity, estimator)
JOIN summary AS b ON (b.experiment, b.data, b.contamination, b.measure, b.quantity, b.estimator)
    = (p.experiment, p.data, p.contamination, p.measure, p.quantity, p.other)
ORDER BY p.experiment, p.data, p.contamination, p.measure, p.quantity, p.estimator, p.other

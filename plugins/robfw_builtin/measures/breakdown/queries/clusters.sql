-- Each cluster's own breakdown count and stability.
WITH raised AS (
    SELECT experiment, data, contamination, estimator, measure, quantity, count(*) AS from_error
    FROM results
    WHERE measure_criterion IS NOT NULL AND quantity_name IN ('count', 'threshold') AND value IS NOT NULL
        AND json_extract(details, '$.clusters."' || index_1 || '".cause') LIKE 'the fit failed%'
    GROUP BY experiment, data, contamination, estimator, measure, quantity
)
SELECT experiment, data, contamination, estimator, index_1 AS cluster,
    measure, quantity_name AS quantity, mean, mcse, replicates, failed, missing,
    coalesce(from_error, 0) AS from_error
FROM summary
LEFT JOIN raised USING (experiment, data, contamination, estimator, measure, quantity)
WHERE quantity_name IN ('count', 'threshold', 'jaccard') AND index_1 IS NOT NULL AND quantity_parameter IS NULL
ORDER BY experiment, data, contamination, estimator, cluster, measure

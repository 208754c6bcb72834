-- LIKE stands in for the JSON functions, which differ from one client to the next.
WITH cells AS (
    SELECT experiment, data, n, contamination, estimator, measure,
        CASE WHEN measure_params LIKE '%"criterion": "classification"%' THEN 'classification'
            ELSE 'parameter' END AS criterion,
        max(failed) AS failed,
        data_label, data_params, contamination_label, contamination_params,
        estimator_label, estimator_params, measure_label, measure_params
    FROM summary
    WHERE (measure_params LIKE '%"criterion": "parameter"%'
        OR measure_params LIKE '%"criterion": "classification"%')
        AND (quantity IS NOT NULL OR failed > 0)
    GROUP BY experiment, data, n, contamination, estimator, measure,
        data_label, data_params, contamination_label, contamination_params,
        estimator_label, estimator_params, measure_label, measure_params
),
-- A censored value is NULL and ranks last, so a median that depends on one is NULL too.
ranked AS (
    SELECT experiment, data, contamination, estimator, measure, quantity, value,
        2 * row_number() OVER (
            PARTITION BY experiment, data, contamination, estimator, measure, quantity
            ORDER BY value IS NULL, value
        ) - count(*) OVER (
            PARTITION BY experiment, data, contamination, estimator, measure, quantity
        ) BETWEEN 0 AND 2 AS central
    FROM results
    WHERE (measure_params LIKE '%"criterion": "parameter"%'
        OR measure_params LIKE '%"criterion": "classification"%')
),
by_quantity AS (
    SELECT experiment, data, contamination, estimator, measure, quantity,
        count(*) AS replicates, sum(value) AS total, min(value) AS least,
        CASE WHEN count(CASE WHEN central AND value IS NULL THEN 1 END) = 0
            THEN avg(CASE WHEN central THEN value END) END AS middle
    FROM ranked
    GROUP BY experiment, data, contamination, estimator, measure, quantity
)
SELECT c.experiment, c.data, c.n, c.contamination, c.estimator, c.measure, c.criterion,
    coalesce(max(q.replicates), 0) AS replicates,
    CAST(max(CASE WHEN quantity = 'censored' THEN total END) AS INTEGER) AS censored,
    CAST(max(CASE WHEN quantity = 'count' THEN least END) AS INTEGER) AS min_count,
    max(CASE WHEN quantity = 'count' THEN middle END) AS median_count,
    max(CASE WHEN quantity = 'point' THEN least END) AS min_point,
    max(CASE WHEN quantity = 'point' THEN middle END) AS median_point,
    max(CASE WHEN quantity = 'threshold' THEN middle END) AS threshold,
    CAST(max(CASE WHEN quantity = 'lower_count' THEN least END) AS INTEGER) AS lower_count,
    CAST(max(CASE WHEN quantity = 'upper_count' THEN least END) AS INTEGER) AS upper_count,
    c.failed,
    c.data_label, c.data_params, c.contamination_label, c.contamination_params,
    c.estimator_label, c.estimator_params, c.measure_label, c.measure_params
FROM cells AS c
LEFT JOIN by_quantity AS q USING (experiment, data, contamination, estimator, measure)
GROUP BY c.experiment, c.data, c.n, c.contamination, c.estimator, c.measure, c.criterion, c.failed,
    c.data_label, c.data_params, c.contamination_label, c.contamination_params,
    c.estimator_label, c.estimator_params, c.measure_label, c.measure_params

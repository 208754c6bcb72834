-- Each cluster's own breakdown count and stability.
WITH raised AS (
    SELECT experiment, data, contamination, estimator, measure, index_1, replicates AS from_error
    FROM summary
    WHERE measure_criterion IS NOT NULL AND quantity_name = 'from_error'
)
SELECT experiment, data, contamination, estimator, index_1 AS cluster,
    measure, quantity_name AS quantity, mean, mcse, replicates, failed, missing, from_error
FROM summary
LEFT JOIN raised USING (experiment, data, contamination, estimator, measure, index_1)
WHERE quantity_name IN ('count', 'threshold', 'jaccard') AND index_1 IS NOT NULL AND quantity_parameter IS NULL
ORDER BY experiment, data, contamination, estimator, cluster, measure

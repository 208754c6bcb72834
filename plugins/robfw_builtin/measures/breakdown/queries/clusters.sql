-- Each cluster's own breakdown count and stability.
SELECT experiment, data, contamination, estimator, index_1 AS cluster,
    measure, quantity_name AS quantity, mean, mcse, replicates, failed, missing
FROM summary
WHERE quantity_name IN ('count', 'threshold', 'jaccard') AND index_1 IS NOT NULL AND quantity_parameter IS NULL
ORDER BY experiment, data, contamination, estimator, cluster, measure

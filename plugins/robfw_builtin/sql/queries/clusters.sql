-- Each cluster's own breakdown count and stability.
SELECT experiment, data, contamination, estimator,
    CAST(rtrim(substr(quantity, instr(quantity, '[') + 1), ']') AS INTEGER) AS cluster,
    measure, substr(quantity, 1, instr(quantity, '[') - 1) AS quantity, mean, mcse, replicates, failed, missing
FROM summary
WHERE quantity LIKE 'count[%' OR quantity LIKE 'threshold[%' OR quantity LIKE 'jaccard[%'
ORDER BY experiment, data, contamination, estimator, cluster, measure

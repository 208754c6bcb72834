SELECT experiment, data, contamination, estimator, measure, quantity, mean, mcse, replicates, failed, missing
FROM summary
ORDER BY experiment, data, contamination, measure, quantity, estimator

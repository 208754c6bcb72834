SELECT experiment, data, n, contamination, estimator, measure,
    min_count, median_count, median_point, replicates, censored, failed
FROM breakdown
ORDER BY experiment, data, contamination, measure, estimator

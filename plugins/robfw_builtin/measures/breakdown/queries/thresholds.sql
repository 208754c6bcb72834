SELECT experiment, data, n, contamination, estimator, measure,
    setting, threshold, replicates, censored, failed, from_error, rounding_threshold
FROM breakdown
WHERE measure_role = 'breakdown_threshold' OR threshold IS NOT NULL
ORDER BY experiment, data, contamination, measure, estimator

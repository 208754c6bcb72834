SELECT experiment, data, n, contamination, estimator, measure,
    setting, threshold, replicates, censored, failed
FROM breakdown
WHERE measure_role = 'breakdown_threshold' OR threshold IS NOT NULL
ORDER BY experiment, data, contamination, measure, estimator

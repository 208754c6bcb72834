SELECT experiment, data, n, contamination, estimator, measure,
    lower_count, adversary_count, min_count, median_count, upper_count, median_point, replicates, censored, failed,
    lower_proved, upper_proved
FROM breakdown
WHERE measure_role IS NOT 'breakdown_threshold'
ORDER BY experiment, data, contamination, measure, estimator

-- `from_error` counts the replicates whose count is where the fit raised an error.
SELECT experiment, data, n, contamination, estimator, measure,
    lower_count, adversary_count, min_count, median_count, upper_count, median_point, replicates, censored, failed,
    lower_proved, upper_proved, from_error, adversary_from_error, rounding_count
FROM breakdown
WHERE measure_role IS NOT 'breakdown_threshold'
ORDER BY experiment, data, contamination, measure, estimator

SELECT experiment, data, n, contamination, estimator, measure,
    lower_count, adversary_count, min_count, median_count, upper_count, median_point, replicates, censored, failed
FROM breakdown
WHERE measure_params NOT LIKE '%"between": %'
ORDER BY experiment, data, contamination, measure, estimator

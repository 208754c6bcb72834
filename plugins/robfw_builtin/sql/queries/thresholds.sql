SELECT experiment, data, n, contamination, estimator, measure,
    json_extract(measure_params, '$.setting') AS setting, threshold, replicates, censored, failed
FROM breakdown
WHERE measure_params LIKE '%"between": %'
ORDER BY experiment, data, contamination, measure, estimator

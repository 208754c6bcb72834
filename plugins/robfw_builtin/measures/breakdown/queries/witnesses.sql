-- A witness goes as it is into `at` of the contamination `points`, and any replaced rows into `rows`.
SELECT experiment, data, contamination, estimator, measure, replicate, CAST(value AS INTEGER) AS count,
    json_extract(details, '$.cause') AS cause, json_extract(details, '$.frozen') AS frozen,
    json_extract(details, '$.witness') AS witness, json_extract(details, '$.rows') AS replaced_rows
FROM results
WHERE quantity = 'count' AND measure_role = 'breakdown_adversary' AND value IS NOT NULL
ORDER BY experiment, data, estimator, measure, value, replicate

-- The rows count from 0, in the sample as contaminated, and are in the order of deletion.
SELECT experiment, data, contamination, estimator, measure, replicate,
    CAST(max(CASE WHEN quantity = 'lower_count' THEN value END) AS INTEGER) AS lower_count,
    CAST(max(CASE WHEN quantity = 'count' THEN value END) AS INTEGER) AS count,
    max(json_extract(details, '$.estimate')) AS estimate, max(json_extract(details, '$.rows')) AS deleted_rows
FROM results
WHERE measure_role = 'breakdown_deletion'
GROUP BY experiment, data, contamination, estimator, measure, replicate
ORDER BY experiment, data, contamination, measure, estimator, replicate

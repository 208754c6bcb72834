SELECT DISTINCT experiment, data, estimator, measure, quantity, value,
    json_extract(details, '$.' || replace(quantity, '_count', '_theorem')) AS theorem,
    json_extract(details, '$.optima') AS optima,
    json_extract(details, '$.note') AS note
FROM results
WHERE quantity IN ('lower_count', 'upper_count')
    AND (value IS NOT NULL OR json_extract(details, '$.note') IS NOT NULL)
ORDER BY experiment, data, estimator, measure, quantity, value

-- Influence functions, and sensitivity curves averaged over the replicates in which they are defined.
SELECT experiment, data, contamination, estimator, measure, curve.key AS parameter, point.key AS point,
    json_extract(details, '$.position[' || point.key || ']') AS position,
    json_extract(details, '$.at[' || point.key || ']') AS at,
    avg(CASE point.type WHEN 'text' THEN NULL ELSE point.value END) AS value,
    sum(point.type NOT IN ('text', 'null')) AS replicates, sum(point.type IN ('text', 'null')) AS missing
FROM results, json_each(details, '$.curves') AS curve, json_each(curve.value) AS point
WHERE quantity = 'gross_error_sensitivity'
GROUP BY experiment, data, contamination, estimator, measure, curve.key, point.key
ORDER BY experiment, data, contamination, estimator, measure, curve.key, point.key

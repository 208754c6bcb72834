-- The greatest bias found for each share, which bounds the supremum from below, and the masses that cause it.
-- `linear_bias` is what the gross-error sensitivity of the clean population predicts, in the same units.
WITH found AS (
    SELECT experiment, data, contamination, estimator, measure,
        coalesce(json_extract(max(details), '$.parameters'), '') AS parameters,
        json_extract(max(details), '$.fraction') AS fraction,
        max(CASE quantity WHEN 'max_bias' THEN value END) AS max_bias,
        max(CASE quantity WHEN 'max_bias_error' THEN value END) AS error,
        max(details) AS details
    FROM results
    WHERE measure_role = 'max_bias'
    GROUP BY experiment, data, contamination, estimator, measure
),
sensitivities AS (
    SELECT experiment, data, estimator, coalesce(json_extract(details, '$.parameters'), '') AS parameters,
        max(value) AS sensitivity
    FROM results
    WHERE quantity = 'gross_error_sensitivity' AND replicate IS NULL
        AND (experiment, data, contamination) IN (
            SELECT experiment, data, contamination FROM found WHERE json_extract(details, '$.idle_contamination')
        )
    GROUP BY experiment, data, estimator, parameters
),
-- The least share has the direction that is most like the influence's.
units AS (
    SELECT experiment, data, estimator, parameters, min(fraction),
        json_extract(details, '$.discrepancy_per_length') AS unit
    FROM found
    WHERE unit IS NOT NULL
    GROUP BY experiment, data, estimator, parameters
)
SELECT experiment, data, contamination, estimator, measure, parameters, fraction, max_bias, error,
    fraction * sensitivity * unit AS linear_bias,
    json_extract(details, '$.at') AS at, json_extract(details, '$.shares') AS shares,
    json_extract(details, '$.cause') AS cause, NULL AS reason
FROM found
LEFT JOIN sensitivities USING (experiment, data, estimator, parameters)
LEFT JOIN units USING (experiment, data, estimator, parameters)
UNION ALL
SELECT experiment, data, contamination, estimator, measure, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, message
FROM failures
WHERE measure_role = 'max_bias'
ORDER BY experiment, data, contamination, estimator, parameters, fraction, measure

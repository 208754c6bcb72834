-- Breakdown point, efficiency, gross-error sensitivity and maximum bias side by side, on clean data.
-- An estimator has a row for its parameters of interest, and one for its spread if max_bias measured that.
WITH stored AS (
    SELECT experiment, data, contamination, estimator, quantity, value, details,
        CASE
            WHEN json_extract(details, '$.parameters') IS NULL THEN 'estimate'
            WHEN json_extract(details, '$.parameters[0]') IN ('scale', 'scatters') THEN 'spread'
        END AS part
    FROM results
    WHERE replicate IS NULL
        AND (quantity = 'gross_error_sensitivity' OR quantity IN ('max_bias', 'from_error') AND measure_role = 'max_bias')
),
biases AS (
    SELECT experiment, data, estimator, part,
        max(CASE json_extract(details, '$.fraction') WHEN 0.05 THEN value END) AS max_bias_05,
        max(CASE json_extract(details, '$.fraction') WHEN 0.1 THEN value END) AS max_bias_10,
        max(CASE json_extract(details, '$.fraction') WHEN 0.2 THEN value END) AS max_bias_20
    FROM stored
    WHERE quantity = 'max_bias' AND part IS NOT NULL
    GROUP BY experiment, data, estimator, part
),
erring AS (
    SELECT DISTINCT experiment, data, estimator, part, 1 AS bias_from_error FROM stored WHERE quantity = 'from_error'
),
sensitivities AS (
    SELECT experiment, data, estimator, part, max(value) AS gross_error_sensitivity
    FROM stored
    WHERE quantity = 'gross_error_sensitivity' AND (experiment, data, contamination) IN (
        SELECT experiment, data, contamination FROM stored WHERE json_extract(details, '$.idle_contamination')
    )
    GROUP BY experiment, data, estimator, part
),
-- The variance of the first scale's logarithm, so that a scale and a scatter can be compared.
spreads AS (
    SELECT experiment, data, estimator,
        nullif(asymptotic, 0) / (estimand * estimand * CASE parameter_name WHEN 'scatter' THEN 4 ELSE 1 END) AS variance
    FROM variances
    WHERE parameter = other AND NOT contaminated AND parameter_name IN ('scale', 'scatter')
        AND coalesce(index_1, 0) + coalesce(index_2, 0) + coalesce(index_3, 0) = 0
),
rated AS (
    SELECT experiment, data, estimator, 'estimate' AS part, efficiency FROM efficiencies WHERE NOT contaminated
    UNION
    SELECT experiment, data, estimator, 'spread', min(variance) OVER (PARTITION BY experiment, data) / variance
    FROM spreads
),
-- The fewest rows that any search found to be enough, or that a theorem shows to be.
counts AS (
    SELECT experiment, data, estimator, CASE criterion WHEN 'scale' THEN 'spread' ELSE 'estimate' END AS part,
        mode, n, max(CASE WHEN lower_proved THEN lower_count END) AS lower_count,
        min(min(coalesce(min_count, upper_count), coalesce(upper_count, min_count))) AS count,
        min(CASE WHEN from_error THEN min_count END) AS erring_count
    FROM breakdown
    WHERE criterion IN ('parameter', 'scale') AND components = 1 AND cluster IS NULL AND mode IN ('add', 'replace')
    GROUP BY experiment, data, estimator, criterion, mode
)
SELECT experiment, data, part, estimator,
    1.0 * count / (n + count * (mode = 'add')) AS breakdown_point, mode, count <= lower_count AS proved,
    efficiency, gross_error_sensitivity, max_bias_05, max_bias_10, max_bias_20,
    CASE WHEN erring_count <= count THEN 1 END AS point_from_error, bias_from_error
FROM biases
LEFT JOIN counts USING (experiment, data, estimator, part)
LEFT JOIN erring USING (experiment, data, estimator, part)
LEFT JOIN rated USING (experiment, data, estimator, part)
LEFT JOIN sensitivities USING (experiment, data, estimator, part)
ORDER BY experiment, data, part, mode, efficiency DESC, estimator

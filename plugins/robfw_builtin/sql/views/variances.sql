-- The measures store a covariance as kind[parameter; other], once for each pair.
WITH stored AS (
    SELECT experiment, data, n, contamination, estimator, measure, quantity, mean AS value,
        replicates, failed, missing, data_label, data_params, contamination_label, contamination_params,
        estimator_label, estimator_params, measure_label
    FROM summary
),
-- If a file takes one of the measures twice, its more accurate result is shown.
chosen AS (
    SELECT experiment, data, contamination, estimator, measure
    FROM (
        SELECT experiment, data, contamination, estimator, measure, row_number() OVER (
            PARTITION BY experiment, data, contamination, estimator, quantity ORDER BY value, measure
        ) AS place
        FROM stored
        WHERE quantity IN ('numerical_error', 'fitted_rows')
    ) AS ranked
    WHERE place = 1
),
named AS (
    SELECT *, substr(quantity, 1, instr(quantity, '[') - 1) AS kind,
        substr(substr(quantity, 1, length(quantity) - 1), instr(quantity, '[') + 1) AS inside
    FROM stored JOIN chosen USING (experiment, data, contamination, estimator, measure)
),
pairs AS (
    SELECT experiment, data, contamination, estimator,
        substr(inside, 1, instr(inside, '; ') - 1) AS one, substr(inside, instr(inside, '; ') + 2) AS two,
        max(CASE WHEN kind = 'asymptotic' THEN value END) AS asymptotic,
        max(CASE WHEN kind = 'asymptotic_error' THEN value END) AS asymptotic_error,
        max(CASE WHEN kind = 'monte_carlo' THEN value END) AS monte_carlo,
        max(CASE WHEN kind = 'monte_carlo_se' THEN value END) AS monte_carlo_se
    FROM named
    WHERE kind IN ('asymptotic', 'asymptotic_error', 'monte_carlo', 'monte_carlo_se')
    GROUP BY experiment, data, contamination, estimator, inside
),
both_orders AS (
    SELECT *, one AS parameter, two AS other FROM pairs
    UNION ALL
    SELECT *, two, one FROM pairs WHERE one <> two
),
parameters AS (
    SELECT experiment, data, contamination, estimator, inside AS parameter,
        max(CASE WHEN kind = 'estimand' THEN value END) AS estimand,
        max(CASE WHEN kind = 'estimand_error' THEN value END) AS estimand_error,
        max(CASE WHEN kind = 'monte_carlo_mean' THEN value END) AS monte_carlo_mean,
        max(CASE WHEN kind = 'truth' THEN value END) AS truth
    FROM named
    WHERE kind IN ('estimand', 'estimand_error', 'monte_carlo_mean', 'truth')
    GROUP BY experiment, data, contamination, estimator, inside
),
combinations AS (
    SELECT experiment, data, max(n) AS n, contamination, estimator,
        max(CASE WHEN quantity = 'fitted_rows' THEN value END) AS fitted_rows,
        CAST(max(CASE WHEN quantity = 'other_k' THEN value END) AS INTEGER) AS other_k,
        CAST(max(CASE WHEN quantity = 'contaminated' THEN value END) AS INTEGER) AS contaminated,
        max(CASE WHEN quantity = 'fitted_rows' THEN replicates END) AS combined,
        max(CASE WHEN quantity = 'fitted_rows' OR measure_label = 'monte_carlo_variance' THEN failed END) AS failed,
        max(CASE WHEN quantity = 'fitted_rows' OR measure_label = 'monte_carlo_variance' THEN missing END)
            AS skipped,
        data_label, data_params, contamination_label, contamination_params, estimator_label, estimator_params
    FROM stored
    WHERE quantity IN ('fitted_rows', 'other_k', 'contaminated') OR quantity IS NULL
    GROUP BY experiment, data, contamination, estimator,
        data_label, data_params, contamination_label, contamination_params, estimator_label, estimator_params
),
reasons AS (
    SELECT experiment, data, contamination, estimator, min(message) AS reason
    FROM failures
    WHERE replicate IS NULL AND measure_params LIKE '{"tolerance": %, "effort": %}'
    GROUP BY experiment, data, contamination, estimator
)
SELECT experiment, data, n, contamination, estimator, parameter, other, estimand, asymptotic,
    monte_carlo, monte_carlo_se, monte_carlo_mean,
    coalesce(combined - other_k, 0) AS replicates, coalesce(failed, 0) AS failed,
    coalesce(skipped, 0) + coalesce(other_k, 0) AS missing,
    asymptotic_error, estimand_error, truth, fitted_rows, contaminated,
    CASE WHEN asymptotic IS NULL THEN reason END AS reason,
    data_label, data_params, contamination_label, contamination_params, estimator_label, estimator_params
FROM both_orders
JOIN parameters USING (experiment, data, contamination, estimator, parameter)
JOIN combinations USING (experiment, data, contamination, estimator)
LEFT JOIN reasons USING (experiment, data, contamination, estimator)

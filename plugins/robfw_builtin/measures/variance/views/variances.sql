-- The measures store a covariance as kind[parameter; other], once for each pair.
-- CROSS JOIN fixes the order of the loops, which SQLite would otherwise choose to be quadratic.
WITH stored AS (
    SELECT experiment, data, n, contamination, estimator, measure, quantity, mean AS value,
        replicates, failed, missing, quantity_name AS kind, quantity_parameter AS one, quantity_other AS two,
        quantity_parameter_name, index_1, index_2, index_3, measure_role = 'monte_carlo_variance' AS is_simulated,
        data_plugin, contamination_plugin, estimator_plugin,
        data_label, data_params, contamination_label, contamination_params, estimator_label, estimator_params
    FROM summary
    WHERE measure_role IN ('asymptotic_variance', 'monte_carlo_variance')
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
    SELECT * FROM stored CROSS JOIN chosen USING (experiment, data, contamination, estimator, measure)
),
pairs AS (
    SELECT experiment, data, contamination, estimator, one, two,
        max(CASE WHEN kind = 'monte_carlo' THEN measure END) AS monte_carlo_measure,
        max(CASE WHEN kind = 'asymptotic' THEN value END) AS asymptotic,
        max(CASE WHEN kind = 'asymptotic_error' THEN value END) AS asymptotic_error,
        max(CASE WHEN kind = 'monte_carlo' THEN value END) AS monte_carlo,
        max(CASE WHEN kind = 'monte_carlo_se' THEN value END) AS monte_carlo_se
    FROM named
    WHERE kind IN ('asymptotic', 'asymptotic_error', 'monte_carlo', 'monte_carlo_se')
    GROUP BY experiment, data, contamination, estimator, one, two
),
both_orders AS (
    SELECT *, one AS parameter, two AS other FROM pairs
    UNION ALL
    SELECT *, two, one FROM pairs WHERE one <> two
),
parameters AS (
    SELECT experiment, data, contamination, estimator, one AS parameter,
        quantity_parameter_name AS parameter_name, index_1, index_2, index_3,
        max(CASE WHEN kind = 'of_interest' THEN value <> 0 END) AS marked,
        max(CASE WHEN kind = 'estimand' THEN value END) AS estimand,
        max(CASE WHEN kind = 'estimand_error' THEN value END) AS estimand_error,
        max(CASE WHEN kind = 'monte_carlo_mean' THEN value END) AS monte_carlo_mean,
        max(CASE WHEN kind = 'truth' THEN value END) AS truth
    FROM named
    WHERE kind IN ('estimand', 'estimand_error', 'monte_carlo_mean', 'truth', 'of_interest')
    GROUP BY experiment, data, contamination, estimator, one
),
combinations AS (
    SELECT experiment, data, max(n) AS n, contamination, estimator,
        max(CASE WHEN quantity = 'fitted_rows' THEN value END) AS fitted_rows,
        CAST(max(CASE WHEN quantity = 'other_k' THEN value END) AS INTEGER) AS other_k,
        CAST(max(CASE WHEN quantity = 'contaminated' THEN value END) AS INTEGER) AS contaminated,
        max(CASE WHEN quantity = 'fitted_rows' THEN replicates END) AS combined,
        max(CASE WHEN is_simulated THEN failed END) AS failed,
        max(CASE WHEN is_simulated THEN missing END) AS skipped,
        data_plugin, contamination_plugin, estimator_plugin,
        data_label, data_params, contamination_label, contamination_params, estimator_label, estimator_params
    FROM stored
    WHERE quantity IN ('fitted_rows', 'other_k', 'contaminated') OR quantity IS NULL
    GROUP BY experiment, data, contamination, estimator,
        data_label, data_params, contamination_label, contamination_params, estimator_label, estimator_params
),
reasons AS (
    SELECT experiment, data, contamination, estimator, min(message) AS reason
    FROM failures
    WHERE replicate IS NULL AND measure_role = 'asymptotic_variance'
    GROUP BY experiment, data, contamination, estimator
)
SELECT experiment, data, n, contamination, estimator, parameter, other, estimand, asymptotic,
    monte_carlo, monte_carlo_se, monte_carlo_mean,
    coalesce(combined - other_k, 0) AS replicates, coalesce(failed, 0) AS failed,
    coalesce(skipped, 0) + coalesce(other_k, 0) AS missing,
    asymptotic_error, estimand_error, truth, fitted_rows, contaminated,
    CASE WHEN asymptotic IS NULL THEN reason END AS reason,
    parameter_name, index_1, index_2, index_3, monte_carlo_measure,
    -- Where the measures mark no parameter as being of interest, the centres are.
    CASE WHEN max(marked) OVER (PARTITION BY experiment, data, contamination, estimator)
        THEN coalesce(marked, 0) ELSE parameter_name = 'center' END AS of_interest,
    data_plugin, contamination_plugin, estimator_plugin,
    data_label, data_params, contamination_label, contamination_params, estimator_label, estimator_params
FROM both_orders
CROSS JOIN parameters USING (experiment, data, contamination, estimator, parameter)
CROSS JOIN combinations USING (experiment, data, contamination, estimator)
LEFT JOIN reasons USING (experiment, data, contamination, estimator)

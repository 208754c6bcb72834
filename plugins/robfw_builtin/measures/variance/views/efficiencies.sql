-- Variances are summed over the parameters of interest. Theory is compared only with theory, and simulation
-- with simulation, among estimators that have the same such parameters.
WITH totals AS (
    SELECT experiment, data, n, contamination, estimator, count(*) AS coordinates,
        min(parameter_name) || coalesce(', ' || nullif(max(parameter_name), min(parameter_name)), '')
            AS parameter_names,
        CASE WHEN count(asymptotic) = count(*) THEN sum(asymptotic) END AS asymptotic,
        CASE WHEN count(monte_carlo) = count(*) THEN sum(monte_carlo) END AS monte_carlo,
        CASE WHEN count(truth) = count(*) THEN
            sum((coalesce(estimand, monte_carlo_mean) - truth) * (coalesce(estimand, monte_carlo_mean) - truth))
        END AS squared_bias,
        contaminated, replicates, failed, missing, max(reason) AS reason, max(monte_carlo_measure) AS measure,
        data_plugin, contamination_plugin, estimator_plugin,
        data_label, data_params, contamination_label, contamination_params, estimator_label, estimator_params
    FROM variances
    WHERE parameter = other AND of_interest
    GROUP BY experiment, data, contamination, estimator
),
-- The baseline is the file's, or else whichever is most precise.
eligible AS (
    SELECT totals.*, chosen,
        CASE WHEN estimator = coalesce(chosen, estimator) THEN nullif(asymptotic, 0) END AS by_theory,
        CASE WHEN estimator = coalesce(chosen, estimator) THEN nullif(monte_carlo, 0) END AS by_simulation
    FROM (
        SELECT DISTINCT experiment, data, contamination, estimator, baseline AS chosen FROM measure_declarations
    )
    CROSS JOIN totals USING (experiment, data, contamination, estimator)
),
rated AS (
    SELECT *,
        min(by_theory) OVER rivals / nullif(asymptotic, 0) AS efficiency,
        min(by_simulation) OVER rivals / nullif(monte_carlo, 0) AS monte_carlo_efficiency,
        first_value(CASE WHEN by_theory NOT NULL THEN estimator END)
            OVER (rivals ORDER BY by_theory NULLS LAST, estimator) AS asymptotic_baseline,
        first_value(CASE WHEN by_simulation NOT NULL THEN estimator END) OVER simulated AS monte_carlo_baseline,
        first_value(measure) OVER simulated AS baseline_measure
    FROM eligible
    WINDOW rivals AS (PARTITION BY experiment, data, contamination, coordinates, parameter_names),
        simulated AS (rivals ORDER BY by_simulation NULLS LAST, estimator)
),
-- The two variances come from the same samples, so their jackknife terms are subtracted replicate by replicate.
sides AS (
    SELECT DISTINCT experiment, data, contamination, estimator AS owner, sign,
        CASE sign WHEN 1 THEN estimator ELSE monte_carlo_baseline END AS estimator,
        CASE sign WHEN 1 THEN measure ELSE baseline_measure END AS measure
    FROM rated, (SELECT 1 AS sign UNION ALL SELECT -1)
),
terms AS (
    SELECT experiment, data, contamination, owner, sum(sign * value) AS term, min(sign) AS low, max(sign) AS high
    FROM measure_contributions
    CROSS JOIN sides USING (experiment, data, contamination, estimator, measure)
    GROUP BY experiment, data, contamination, owner, replicate
),
jackknife AS (
    SELECT experiment, data, contamination, owner AS estimator, sum(term * term) AS square
    FROM terms
    GROUP BY experiment, data, contamination, owner
    HAVING min(low) < max(high)
),
errors AS (
    SELECT experiment, data, contamination, estimator, measure, max(mean) AS monte_carlo_se
    FROM summary
    WHERE quantity = 'center_variance_se'
    GROUP BY experiment, data, contamination, estimator, measure
)
SELECT experiment, data, n, contamination, estimator, coordinates, asymptotic, monte_carlo, monte_carlo_se,
    efficiency, monte_carlo_efficiency, squared_bias, contaminated, replicates, failed, missing, reason,
    coalesce(chosen, asymptotic_baseline, monte_carlo_baseline) AS baseline, monte_carlo_baseline,
    -- Some builds of SQLite have no sqrt, so this root is Newton's.
    monte_carlo_efficiency * CASE WHEN square = 0 THEN 0.0 ELSE (
        WITH RECURSIVE newton(root) AS (
            SELECT max(square, 1.0)
            UNION ALL SELECT (root + square / root) / 2 FROM newton WHERE (root + square / root) / 2 < root
        ) SELECT min(root) FROM newton
    ) END AS monte_carlo_efficiency_se,
    parameter_names, data_plugin, contamination_plugin, estimator_plugin,
    data_label, data_params, contamination_label, contamination_params, estimator_label, estimator_params
FROM rated
LEFT JOIN errors USING (experiment, data, contamination, estimator, measure)
LEFT JOIN jackknife USING (experiment, data, contamination, estimator)

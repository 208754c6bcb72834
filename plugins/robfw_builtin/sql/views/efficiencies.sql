-- Variances are summed over the centres' coordinates. Theory is compared only with theory, and simulation
-- with simulation, among estimators with equally many centres.
WITH totals AS (
    SELECT experiment, data, n, contamination, estimator, count(*) AS coordinates,
        CASE WHEN count(asymptotic) = count(*) THEN sum(asymptotic) END AS asymptotic,
        CASE WHEN count(monte_carlo) = count(*) THEN sum(monte_carlo) END AS monte_carlo,
        sum((coalesce(estimand, monte_carlo_mean) - truth) * (coalesce(estimand, monte_carlo_mean) - truth))
            AS squared_bias,
        contaminated, replicates, failed, missing, max(reason) AS reason,
        data_label, data_params, contamination_label, contamination_params, estimator_label, estimator_params
    FROM variances
    WHERE parameter = other AND parameter LIKE 'center[%'
    GROUP BY experiment, data, n, contamination, estimator, contaminated, replicates, failed, missing,
        data_label, data_params, contamination_label, contamination_params, estimator_label, estimator_params
),
errors AS (
    SELECT experiment, data, contamination, estimator, max(mean) AS monte_carlo_se
    FROM summary
    WHERE quantity = 'center_variance_se'
    GROUP BY experiment, data, contamination, estimator
)
SELECT experiment, data, n, contamination, estimator, coordinates, asymptotic, monte_carlo, monte_carlo_se,
    min(nullif(asymptotic, 0)) OVER rivals / nullif(asymptotic, 0) AS efficiency,
    min(nullif(monte_carlo, 0)) OVER rivals / nullif(monte_carlo, 0) AS monte_carlo_efficiency,
    squared_bias, contaminated, replicates, failed, missing, reason,
    data_label, data_params, contamination_label, contamination_params, estimator_label, estimator_params
FROM totals
LEFT JOIN errors USING (experiment, data, contamination, estimator)
WINDOW rivals AS (PARTITION BY experiment, data, contamination, coordinates)

-- The limit against the true centre and against the limit on clean data, and the sample's mean against both.
WITH own AS (SELECT * FROM variances WHERE parameter = other)
SELECT experiment, data, contamination, estimator, parameter, truth, estimand,
    estimand - truth AS bias,
    estimand - max(CASE WHEN NOT contaminated THEN estimand END)
        OVER (PARTITION BY experiment, data, estimator, estimator_params, parameter) AS contamination_bias,
    monte_carlo_mean - truth AS monte_carlo_bias,
    monte_carlo_mean - estimand AS finite_sample_bias,
    sqrt(monte_carlo / (fitted_rows * replicates)) AS mcse,
    failed, missing, reason
FROM own
ORDER BY experiment, data, contamination, parameter, estimator

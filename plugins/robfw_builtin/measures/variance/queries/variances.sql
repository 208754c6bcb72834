SELECT experiment, data, contamination, estimator, parameter, estimand, monte_carlo_mean,
    asymptotic, monte_carlo, monte_carlo_se, replicates, failed, missing, reason
FROM variances
WHERE parameter = other
ORDER BY experiment, data, contamination, estimator, parameter

-- Each estimator against the baseline. One that has no variance at all is listed with the reason.
SELECT experiment, data, contamination, estimator, asymptotic, efficiency,
    monte_carlo, monte_carlo_se, monte_carlo_efficiency, squared_bias, failed, missing, reason,
    baseline, monte_carlo_baseline, monte_carlo_efficiency_se
FROM efficiencies
UNION ALL
SELECT experiment, data, contamination, estimator, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, min(message),
    NULL, NULL, NULL
FROM failures
WHERE replicate IS NULL AND measure_role = 'asymptotic_variance'
    AND (experiment, data, contamination, estimator)
        NOT IN (SELECT experiment, data, contamination, estimator FROM efficiencies)
GROUP BY experiment, data, contamination, estimator
ORDER BY experiment, data, contamination, efficiency DESC, monte_carlo_efficiency DESC, estimator

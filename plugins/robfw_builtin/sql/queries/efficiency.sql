-- Each estimator against the most precise. One that has no variance at all is listed with the reason.
SELECT experiment, data, contamination, estimator, asymptotic, efficiency,
    monte_carlo, monte_carlo_se, monte_carlo_efficiency, squared_bias, failed, missing, reason
FROM efficiencies
UNION ALL
SELECT experiment, data, contamination, estimator, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, min(message)
FROM failures
WHERE replicate IS NULL AND measure_params LIKE '{"tolerance": %, "effort": %}'
    AND (experiment, data, contamination, estimator)
        NOT IN (SELECT experiment, data, contamination, estimator FROM efficiencies)
GROUP BY experiment, data, contamination, estimator
ORDER BY experiment, data, contamination, efficiency DESC, monte_carlo_efficiency DESC, estimator

-- Each estimator against each other one: the baseline's total variance over its own.
WITH own AS (SELECT * FROM efficiencies)
SELECT experiment, data, contamination, own.estimator, base.estimator AS baseline,
    base.asymptotic / own.asymptotic AS efficiency,
    base.monte_carlo / own.monte_carlo AS monte_carlo_efficiency,
    own.squared_bias, base.squared_bias AS baseline_squared_bias,
    own.failed + base.failed AS failed, own.missing + base.missing AS missing,
    coalesce(own.reason, base.reason) AS reason
FROM own JOIN own AS base USING (experiment, data, contamination, coordinates, parameter_names)
WHERE own.estimator <> base.estimator
ORDER BY experiment, data, contamination, baseline, own.estimator

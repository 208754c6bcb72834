-- What robustness costs: each efficiency beside the least median breakdown point of any scheme or adversary.
-- `censored` and `failed` count the replicates of the scheme that has most.
-- `from_error` is 1 if, in any replicate, that breakdown point's search ended where the fit raised an error.
WITH points AS (
    SELECT experiment, data, estimator, criterion, components, mode,
        min(median_point) AS breakdown_point, max(censored) AS censored, max(failed) AS failed_searches,
        nullif(min(CASE WHEN from_error THEN median_point END) = min(median_point), 0) AS from_error
    FROM breakdown
    WHERE censored IS NOT NULL AND cluster IS NULL AND measure_role IS NOT 'breakdown_threshold'
    GROUP BY experiment, data, estimator, criterion, components, mode
)
SELECT experiment, data, contamination, estimator, criterion, components, mode, breakdown_point,
    efficiency, monte_carlo_efficiency, squared_bias, censored, failed + failed_searches AS failed, reason,
    from_error
FROM points
LEFT JOIN efficiencies USING (experiment, data, estimator)
ORDER BY experiment, data, contamination, criterion, components, mode, breakdown_point, estimator

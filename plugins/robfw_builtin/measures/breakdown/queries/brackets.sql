-- A row for each question: what theory gives, what the adversary found, and the best of the file's schemes.
-- A bound whose `proved` is 0 rests on optima that were only searched for.
-- `censored` and `failed` count the replicates of the search that has most.
-- Each `from_error` counts those in which that search's count is where the fit raised an error.
WITH counted AS (
    SELECT *, CASE WHEN measure_role IS NOT 'breakdown_adversary' THEN min_count END AS scheme_count
    FROM breakdown
    WHERE measure_role IS NOT 'breakdown_threshold' AND measure_role IS NOT 'breakdown_deletion'
),
ranked AS (
    SELECT *, first_value(CASE WHEN scheme_count IS NOT NULL THEN contamination END) OVER (
        PARTITION BY experiment, data, estimator, estimator_params, criterion, components, cluster, mode
        ORDER BY scheme_count IS NULL, scheme_count, contamination
    ) AS best_scheme
    FROM counted
)
SELECT experiment, data, n, estimator, criterion, components, cluster, mode,
    lower_count, adversary_count, min(scheme_count) AS scheme_count, best_scheme, upper_count,
    lower_proved, upper_proved, max(censored) AS censored, max(failed) AS failed,
    max(adversary_from_error) AS adversary_from_error,
    max(CASE WHEN contamination = best_scheme AND scheme_count IS NOT NULL THEN from_error END) AS scheme_from_error
FROM ranked
GROUP BY experiment, data, n, estimator, estimator_params, criterion, components, cluster, mode,
    lower_count, adversary_count, best_scheme, upper_count, lower_proved, upper_proved
ORDER BY experiment, data, criterion, components, cluster, mode, estimator

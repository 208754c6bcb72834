WITH declared AS (
    SELECT DISTINCT experiment, data, contamination, estimator, measure,
        role, criterion, components, cluster, setting, descending,
        CASE WHEN role = 'breakdown_deletion' THEN 'delete' ELSE mode END AS mode,
        data_plugin, contamination_plugin, estimator_plugin, measure_plugin,
        data_label, data_params, contamination_label, contamination_params,
        estimator_label, estimator_params, measure_label, measure_params
    FROM measure_declarations
    WHERE criterion IS NOT NULL
),
measured AS (
    SELECT experiment, data, max(n) AS n, contamination, estimator, measure, max(failed) AS failed,
        max(replicates + failed + missing) AS taken,
        max(CASE WHEN quantity = 'lower_count' THEN failed + missing END) AS unbounded
    FROM summary
    WHERE measure_criterion IS NOT NULL AND (quantity IS NOT NULL OR failed > 0)
    GROUP BY experiment, data, contamination, estimator, measure
),
-- A censored value is NULL and ranks last in the direction of its search, so a median that depends on one
-- is NULL too.
ranked AS (
    SELECT experiment, data, contamination, estimator, measure, quantity, value, descending,
        2 * row_number() OVER (
            PARTITION BY experiment, data, contamination, estimator, measure, quantity
            ORDER BY value IS NULL, CASE WHEN descending THEN -value ELSE value END
        ) - count(*) OVER (
            PARTITION BY experiment, data, contamination, estimator, measure, quantity
        ) BETWEEN 0 AND 2 AS central
    FROM results
    CROSS JOIN declared USING (experiment, data, contamination, estimator, measure)
    WHERE measure_criterion IS NOT NULL
),
by_quantity AS (
    SELECT experiment, data, contamination, estimator, measure, quantity,
        count(*) AS replicates, sum(value) AS total, min(value) AS least, max(value) AS greatest,
        max(descending) AS descending,
        CASE WHEN count(CASE WHEN central AND value IS NULL THEN 1 END) = 0
            THEN avg(CASE WHEN central THEN value END) END AS middle
    FROM ranked
    GROUP BY experiment, data, contamination, estimator, measure, quantity
),
by_measure AS (
    SELECT experiment, data, contamination, estimator, measure, max(replicates) AS replicates,
        CAST(max(CASE WHEN quantity = 'censored' THEN total END) AS INTEGER) AS censored,
        CAST(max(CASE WHEN quantity = 'count' THEN least END) AS INTEGER) AS min_count,
        max(CASE WHEN quantity = 'count' THEN middle END) AS median_count,
        max(CASE WHEN quantity = 'point' THEN least END) AS min_point,
        max(CASE WHEN quantity = 'point' THEN middle END) AS median_point,
        max(CASE WHEN quantity = 'threshold' THEN middle END) AS threshold,
        CAST(max(CASE WHEN quantity = 'lower_count' THEN least END) AS INTEGER) AS lower_count,
        max(CASE WHEN quantity = 'upper_count' THEN least END) AS upper_count,
        CAST(max(CASE WHEN quantity = 'from_error' THEN total END) AS INTEGER) AS from_error,
        CAST(max(CASE WHEN quantity = 'rounding_count' THEN least END) AS INTEGER) AS rounding_count,
        CASE WHEN max(descending) THEN max(CASE WHEN quantity = 'rounding_threshold' THEN greatest END)
            ELSE max(CASE WHEN quantity = 'rounding_threshold' THEN least END) END AS rounding_threshold,
        -- A measure that gives a count and does not say otherwise has proved it.
        coalesce(max(CASE WHEN quantity = 'lower_proved' THEN least END), 1) > 0 AS lower_proved,
        coalesce(max(CASE WHEN quantity = 'upper_proved' THEN least END), 1) > 0 AS upper_proved
    FROM by_quantity
    GROUP BY experiment, data, contamination, estimator, measure
)
SELECT experiment, data, n, contamination, estimator, measure, criterion,
    coalesce(replicates, 0) AS replicates, censored, min_count, median_count, min_point, median_point, threshold,
    -- A lower bound says nothing of replicates that its measure did not take.
    CASE WHEN max(CASE WHEN unbounded = 0 THEN taken END) OVER question
            >= max(CASE WHEN min_count IS NOT NULL THEN taken ELSE 0 END) OVER question
        THEN first_value(lower_count) OVER (question ORDER BY unbounded IS NOT 0, taken DESC, lower_count DESC)
    END AS lower_count,
    min(CASE WHEN upper_count < 2e9 THEN CAST(upper_count AS INTEGER) ELSE upper_count END) OVER question
        AS upper_count,
    min(CASE WHEN role IN ('breakdown_adversary', 'breakdown_deletion') THEN min_count END) OVER question
        AS adversary_count,
    components, cluster, failed, role AS measure_role, mode, setting,
    min(CASE WHEN unbounded = 0 THEN lower_proved END) OVER question AS lower_proved,
    min(CASE WHEN upper_count IS NOT NULL THEN upper_proved END) OVER question AS upper_proved,
    from_error,
    max(CASE WHEN role = 'breakdown_adversary' THEN from_error END) OVER question AS adversary_from_error,
    rounding_count, rounding_threshold,
    data_plugin, contamination_plugin, estimator_plugin, measure_plugin,
    data_label, data_params, contamination_label, contamination_params,
    estimator_label, estimator_params, measure_label, measure_params
FROM measured
CROSS JOIN declared USING (experiment, data, contamination, estimator, measure)
LEFT JOIN by_measure USING (experiment, data, contamination, estimator, measure)
-- Bounds and the adversary hold for every contamination that is known to have the same mode. A search for
-- deletions asks a question of its own, about one parameter of the sample as contaminated.
WINDOW question AS (
    PARTITION BY experiment, data, estimator, estimator_params, criterion, components, cluster,
        mode, CASE WHEN coalesce(mode, 'other') = 'other' OR role = 'breakdown_deletion' THEN contamination END,
        CASE WHEN role = 'breakdown_deletion' THEN measure END
)

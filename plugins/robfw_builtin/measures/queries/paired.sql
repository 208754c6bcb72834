-- Estimators share their samples, so a paired difference is more precise than a difference of means.
-- `unpaired` counts the replicates that are left out, because one of the two failed or has no finite value.
SELECT experiment, data, contamination, measure, quantity, estimator, other, difference, se, pairs, unpaired
FROM paired
ORDER BY experiment, data, contamination, measure, quantity, estimator, other

SELECT experiment, estimator, measure, status, count(*) AS trials, min(trial) AS example, message
FROM failures
GROUP BY experiment, estimator, measure, status, message
ORDER BY experiment, status = 'skipped', trials DESC, estimator, measure

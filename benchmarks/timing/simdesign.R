# The studies of commands.py in SimDesign, on one core and storing no trial.
# Arguments: "mean" or "intervals", the replicates, the rows and, for the latter, the carriers.
suppressMessages({
  library(SimDesign)
  library(robustbase)
})
arguments <- commandArgs(trailingOnly = TRUE)
sizes <- as.integer(arguments[-1])

steps <- switch(arguments[1],
  mean = list(function(n) rnorm(n), function(x) c(objective = mean(x))),
  intervals = list(
    function(n) {
      x <- matrix(rnorm(n * sizes[3]), n)
      list(x = x, y = rowSums(x) + rnorm(n))
    },
    function(rows) {
      fit <- suppressWarnings(lmrob(y ~ x, rows))
      errors <- if (fit$converged) sqrt(diag(fit$cov)) else NaN * coef(fit)
      half <- qt(0.975, fit$df.residual) * errors
      truth <- c(0, rep(1, sizes[3]))
      c(coverage = abs(coef(fit) - truth) < half, length = 2 * half, rejection = abs(coef(fit)) > half, error = errors)
    }
  )
)
invisible(runSimulation(
  createDesign(n = sizes[2]), replications = sizes[1],
  generate = function(condition, fixed_objects) steps[[1]](condition$n),
  analyse = function(condition, dat, fixed_objects) steps[[2]](dat),
  summarise = function(condition, results, fixed_objects) colMeans(results, na.rm = TRUE),
  save = FALSE, store_results = FALSE, verbose = FALSE, progress = FALSE, control = list(allow_na = TRUE, allow_nan = TRUE)
))

# Fits one of robustbase's estimators with its default search, once for each seed.
# Arguments: our name for it, a file of doubles by rows, the number of columns, the number of seeds.
# Each line has the CPU seconds, the rows kept, the raw objective and, from lmrob, the MM coefficients.
suppressPackageStartupMessages(library(robustbase))

arguments <- commandArgs(trailingOnly = TRUE)
p <- as.integer(arguments[3])
x <- matrix(readBin(arguments[2], "double", file.size(arguments[2]) / 8), ncol = p, byrow = TRUE)
carriers <- x[, -p, drop = FALSE]
y <- x[, p]

fit <- switch(arguments[1],
  mcd = function() covMcd(x),
  lts = function() ltsReg(carriers, y, mcd = FALSE),  # by default it also fits an MCD of the carriers
  mm_regression = function() lmrob(y ~ carriers)
)
outcome <- switch(arguments[1],
  mcd = function(found) c(found$quan, if (length(found$best)) determinant(cov(x[found$best, ]))$modulus else -Inf),
  lts = function(found) {
    squares <- (y - cbind(1, carriers) %*% found$raw.coefficients)^2
    c(found$quan, sum(sort(squares)[seq_len(found$quan)]))
  },
  mm_regression = function(found) {
    # lmrob's own scale is only approximate, so its equation is solved anew for the S-estimate's residuals.
    first <- if (is.null(found$init.S)) found else found$init.S  # it stops there if that did not converge
    excess <- function(s) sum(Mchi(first$residuals / s, 1.5476449809282, "bisquare")) - (nrow(x) - p) / 2
    c(0, if (found$scale > 0) uniroot(excess, found$scale * c(1e-6, 1e6), tol = 1e-14)$root else 0, coef(found))
  }
)

invisible(try(suppressWarnings(fit()), silent = TRUE))
for (seed in seq_len(as.integer(arguments[4]))) {
  set.seed(seed)
  seconds <- system.time(found <- try(suppressWarnings(fit()), silent = TRUE))
  if (!inherits(found, "try-error")) cat(sprintf("%.17g", c(seconds[1] + seconds[2], outcome(found))), "\n")
}

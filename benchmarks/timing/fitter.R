# Times R's fits with their default settings, as fitter.py times ours. Each line of input asks for one.
suppressPackageStartupMessages({
  library(tclust)
  library(mclust)
  library(robustbase)
})

# A fit, and its objective on the scale of fitter.py's, or NA where the two maximise different things.
peer <- function(name, x, k, kept) {
  n <- nrow(x)
  p <- ncol(x)
  y <- x[, p]
  carriers <- x[, -p, drop = FALSE]
  design <- cbind(1, carriers)
  frame <- data.frame(carriers, y = y)
  alpha <- 1 - (kept + 0.5) / n  # tclust keeps floor(n (1 - alpha)) rows
  log_m_scale <- function(found) {  # lmrob's own scale is only approximate, so its equation is solved anew
    if (found$scale == 0) return(-Inf)
    excess <- function(s) sum(Mchi(found$residuals / s, 1.5476449809282, "bisquare")) - (n - p) / 2
    log(uniroot(excess, found$scale * c(1e-6, 1e6), tol = 1e-14)$root)
  }
  log_trimmed_sum <- function(found) log(sum(sort((y - design %*% found$raw.coefficients)^2)[seq_len(found$quan)]))
  with_mad <- function(centre) function() list(apply(x, 2, centre), apply(x, 2, mad))
  none <- function(found) NA
  switch(name,
    kmeans = c(function() kmeans(x, k, nstart = 10), function(found) log(found$tot.withinss / n)),
    tkmeans = c(function() tkmeans(x, k, alpha), function(found) log(found$obj)),
    tclust = c(function() tclust(x, k, alpha), function(found) -found$obj),
    Mclust = c(function() Mclust(x, k, verbose = FALSE), function(found) if (is.null(found)) stop() else NA),
    covMcd = c(function() covMcd(x), function(found) determinant(cov(x[found$best, , drop = FALSE]))$modulus),
    ltsReg = c(function() ltsReg(carriers, y, mcd = FALSE), log_trimmed_sum),  # without an MCD of the carriers
    lmrob.S = c(function() lmrob.S(design, y, lmrob.control()), log_m_scale),
    lmrob = c(function() lmrob(y ~ carriers), function(found) log_m_scale(if (is.null(found$init.S)) found else found$init.S)),
    "summary(lmrob)" = c(function() capture.output(summary(lmrob(y ~ ., frame))), none),
    rlm = c(function() MASS::rlm(design, y), none),
    lm.fit = c(function() lm.fit(design, y), none),
    glm.fit = c(function() glm.fit(design, y, family = binomial()), none),
    prcomp = c(function() prcomp(x, rank. = 1), none),
    huber = c(function() apply(x, 2, MASS::huber), none),
    "colMeans,cov" = c(function() list(colMeans(x), cov(x)), none),
    "median,mad" = c(with_mad(median), none),
    "mean(trim),mad" = c(with_mad(function(column) mean(column, trim = 0.1)), none)
  )
}

cpu <- function() sum(proc.time()[1:2])

answer <- function(name, file, rows, columns, k, kept, seeds, least, most) {
  x <- matrix(readBin(file, "double", rows * columns), ncol = columns, byrow = TRUE)
  both <- peer(name, x, k, kept)
  fit <- both[[1]]
  found <- list()
  if (rows * columns < 5000) fit()  # so that R has compiled the function
  started <- cpu()
  while (length(found) < seeds && cpu() - started < most) {
    set.seed(length(found))
    found[[length(found) + 1]] <- fit()
  }
  calls <- length(found)
  while (cpu() - started < least) {
    for (again in 1:20) fit()
    calls <- calls + 20
  }
  c((cpu() - started) / calls, sapply(found, both[[2]]))
}

options(warn = -1)
requests <- file("stdin", "r")
while (length(line <- readLines(requests, 1))) {
  request <- lapply(strsplit(line, "\t")[[1]], type.convert, as.is = TRUE)
  printed <- capture.output(numbers <- tryCatch(do.call(answer, request), error = function(error) NaN))
  cat(sprintf("%.17g", ifelse(is.na(numbers), NaN, numbers)), "\n")
  flush(stdout())
}

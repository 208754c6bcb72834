# Times one of R's fits with its default settings, and prints "seconds objective kept" for each seed.
# Arguments: method, CSV file, k, rows to keep, number of seeds, eigenvalue ratio.
suppressPackageStartupMessages({
  library(tclust)
  library(mclust)
})

arguments <- commandArgs(trailingOnly = TRUE)
x <- as.matrix(read.csv(arguments[2], header = FALSE))
k <- as.integer(arguments[3])
alpha <- 1 - (as.integer(arguments[4]) + 0.5) / nrow(x)  # tclust keeps floor(n (1 - alpha)) rows
ratio <- as.numeric(arguments[6])

fit <- switch(arguments[1],
  tkmeans = function() with(tkmeans(x, k, alpha), c(obj, sum(cluster > 0))),
  tclust = function() with(tclust(x, k, alpha, restr.fact = ratio), c(obj, sum(cluster > 0))),
  Mclust = function() with(Mclust(x, k, if (ncol(x) > 1) "VVV" else "V", verbose = FALSE), c(loglik, n))
)

invisible(fit())
for (seed in seq_len(as.integer(arguments[5]))) {
  set.seed(seed)
  started <- Sys.time()
  result <- fit()
  cat(sprintf("%.6g %.17g %d\n", as.numeric(Sys.time() - started, units = "secs"), result[1], result[2]))
}

# Times one of R's fits with its default settings, and prints "seconds objective kept" for each k and seed.
# Arguments: method, CSV file, k or several with commas between, rows to keep, number of seeds, eigenvalue ratio.
suppressPackageStartupMessages({
  library(tclust)
  library(mclust)
})

arguments <- commandArgs(trailingOnly = TRUE)
x <- as.matrix(read.csv(arguments[2], header = FALSE))
ks <- as.integer(strsplit(arguments[3], ",")[[1]])
alpha <- 1 - (as.integer(arguments[4]) + 0.5) / nrow(x)  # tclust keeps floor(n (1 - alpha)) rows
ratio <- as.numeric(arguments[6])

fit <- switch(arguments[1],
  tkmeans = function() with(tkmeans(x, k, alpha), c(obj, sum(cluster > 0))),
  tclust = function() with(tclust(x, k, alpha, restr.fact = ratio), c(obj, sum(cluster > 0))),
  Mclust = function() {
    found <- Mclust(x, k, if (ncol(x) > 1) "VVV" else "V", verbose = FALSE)
    c(if (is.null(found)) -Inf else found$loglik, nrow(x))  # it gives up on a singular covariance
  }
)

k <- ks[1]
invisible(suppressWarnings(fit()))
for (k in ks) {
  for (seed in seq_len(as.integer(arguments[5]))) {
    set.seed(seed)
    started <- Sys.time()
    result <- suppressWarnings(fit())
    cat(sprintf("%.6g %.17g %d\n", as.numeric(Sys.time() - started, units = "secs"), result[1], result[2]))
  }
}

# Prints a line of labels for each of Mclust and tclust, with their defaults. Noise is -1.
# Arguments: CSV file, k.
suppressPackageStartupMessages({
  library(tclust)
  library(mclust)
})

arguments <- commandArgs(trailingOnly = TRUE)
x <- as.matrix(read.csv(arguments[1], header = FALSE))
k <- as.integer(arguments[2])
set.seed(1)
cat(Mclust(x, k, verbose = FALSE)$classification - 1, "\n")
cat(suppressWarnings(tclust(x, k))$cluster - 1, "\n")

# The results of the methods that robfw knows, each as the plain list that a script might have returned.

from_mclust <- function(result) {
  components <- seq_len(result$G) # noise has one more weight and membership, the last
  if (!length(components)) return(list(labels = result$classification, objective = result$loglik))
  variance <- result$parameters$variance
  list(
    labels = result$classification,
    centers = t(matrix(result$parameters$mean, result$d)),
    scatters = if (result$d == 1L) rep_len(variance[["sigmasq"]], result$G) else variance[["sigma"]],
    weights = result$parameters$pro[components],
    memberships = result$z[, components, drop = FALSE],
    objective = result$loglik,
    extras = list(bic = result$bic, icl = result$icl)
  )
}

# With drop.empty.clust = FALSE, a cluster that has no rows is returned with its centre at the origin.
from_tclust <- function(result) {
  used <- which(result$size > 0)
  weights <- result$weights[used]
  list(
    labels = match(result$cluster, used, nomatch = 0L),
    centers = t(result$centers[, used, drop = FALSE]),
    scatters = result$cov[, , used, drop = FALSE],
    weights = weights / sum(weights) * mean(result$cluster > 0), # tclust's leave out the trimmed rows
    memberships = if (identical(result$par$opt, "MIXT")) sorted_posterior(result, used),
    objective = result$obj
  )
}

# tclust sorts its clusters by size, and leaves the columns of `posterior` as they were. A cluster's rows
# tell its column, and for a cluster that is no row's likeliest, its size does.
sorted_posterior <- function(result, used) {
  posterior <- result[["posterior"]]
  if (is.null(posterior)) return(NULL)
  columns <- max.col(posterior, "first")[match(used, result$cluster)]
  spare <- setdiff(order(colSums(posterior), decreasing = TRUE), columns)
  columns[is.na(columns)] <- spare[seq_len(sum(is.na(columns)))]
  posterior[, columns, drop = FALSE]
}

# The weights are counted here, since those of tkmeans are not in the order of its clusters.
partition <- function(cluster, centers, objective) {
  sizes <- tabulate(cluster, nrow(centers))
  used <- which(sizes > 0)
  list(
    labels = match(cluster, used, nomatch = 0L),
    centers = centers[used, , drop = FALSE],
    weights = sizes[used] / length(cluster),
    objective = objective
  )
}

from_tkmeans <- function(result) partition(result$cluster, t(result$centers), result$obj)

from_kmeans <- function(result) {
  mean_square <- result$tot.withinss / length(result$cluster)
  c(partition(result$cluster, result$centers, mean_square), converged = !isTRUE(result$ifault > 0))
}

from_mcd <- function(result) {
  list(
    labels = kept(result$mcd.wt > 0),
    center = result$center,
    scatters = result$cov,
    objective = result$crit,
    extras = list(exact_fit = !is.null(result$singularity))
  )
}

# Its `crit` is in units of its own, so the sum of the smallest squares is taken here.
from_lts <- function(result) {
  squares <- if (result$raw.scale > 0) sort((result$raw.resid * result$raw.scale)^2)[seq_len(result$quan)]
  c(hyperplane(result, result$intercept), list(labels = kept(result$lts.wt > 0), objective = sum(squares)))
}

# An outlier is what summary() of the fit calls one.
from_lmrob <- function(result) {
  weights <- result$rweights
  least <- result$control$eps.outlier
  if (is.function(least)) least <- least(length(weights))
  has_intercept <- identical(names(result$coefficients)[1L], "(Intercept)")
  c(hyperplane(result, has_intercept), list(labels = kept(weights >= least), converged = result$converged))
}

kept <- function(is_kept) if (length(is_kept)) is_kept

hyperplane <- function(result, has_intercept) {
  coefficients <- result$coefficients
  list(
    intercept = if (has_intercept) coefficients[1L],
    slope = if (has_intercept) coefficients[-1L] else coefficients,
    scale = result$scale,
    extras = list(exact_fit = result$scale == 0)
  )
}

CONVERSIONS <- list(
  Mclust = from_mclust, tclust = from_tclust, tkmeans = from_tkmeans, kmeans = from_kmeans,
  mcd = from_mcd, lts = from_lts, lmrob = from_lmrob
)

# Another class is refused, since its `centers` or `weights` could mean anything.
plain_list <- function(result) {
  known <- match(class(result), names(CONVERSIONS), nomatch = 0L)
  if (any(known)) return(CONVERSIONS[[known[known > 0L][1L]]](unclass(result)))
  if (is.null(result)) stop("the result is NULL, as Mclust's is when no model can be fitted", call. = FALSE)
  if (!is.list(result) || is.null(names(result)) || (is.object(result) && !is.data.frame(result))) {
    stop(
      "robfw cannot read a result of class ", class(result)[1L], ". Use a script whose fit returns a ",
      "named list, such as list(labels = , centers = ).",
      call. = FALSE
    )
  }
  tables <- names(result) %in% c("parameters", "extras")
  result <- as.list(result)
  result[tables] <- lapply(result[tables], as.list) # a named vector will do
  lapply(result, plain_entry)
}

# The codes of a factor would make a cluster of the level "0".
plain_entry <- function(entry) {
  if (is.data.frame(entry)) return(as.matrix(entry))
  if (!is.factor(entry)) return(entry)
  numbers <- suppressWarnings(as.numeric(levels(entry)))
  if (anyNA(numbers)) as.integer(entry) else numbers[entry]
}

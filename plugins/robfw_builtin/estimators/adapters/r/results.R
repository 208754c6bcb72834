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
    objective = result$obj,
    converged = result$code == 2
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

from_tkmeans <- function(result) {
  c(partition(result$cluster, t(result$centers), result$obj), converged = result$code == 2)
}

from_kmeans <- function(result) {
  mean_square <- result$tot.withinss / length(result$cluster)
  c(partition(result$cluster, result$centers, mean_square), converged = !isTRUE(result$ifault > 0))
}

# In one column, and at alpha = 1, covMcd reweights even with raw.only.
from_mcd <- function(result) {
  is_raw <- isTRUE(result$call$raw.only)
  list(
    labels = kept(result$mcd.wt > 0),
    center = if (is_raw) result$raw.center else result$center,
    scatters = if (is_raw) result$raw.cov else result$cov,
    objective = result$crit,
    extras = list(exact_fit = !is.null(result$singularity))
  )
}

# rrcov's CovMcd calls covMcd.
from_cov <- function(result) {
  is_raw <- methods::is(result, "CovMcd") && isTRUE(result@call$raw.only)
  list(
    labels = kept(quietly(rrcov::getFlag(result))), # a singular one has none
    center = if (is_raw) result@raw.center else result@center,
    scatters = if (is_raw) result@raw.cov else result@cov,
    extras = list(exact_fit = !is.null(result@singularity))
  )
}

from_pca <- function(result) {
  c(subspace(result@loadings, result@eigenvalues, result@center), list(labels = kept(result@flag)))
}

from_prcomp <- function(result) subspace(result$rotation, result$sdev^2, result$center)

subspace <- function(loadings, eigenvalues, center) {
  list(
    basis = t(loadings),
    eigenvalues = eigenvalues[seq_len(ncol(loadings))],
    centers = if (is.numeric(center)) center
  )
}

# Its `crit` is in units of its own, so the sum of the smallest squares is taken here.
from_lts <- function(result) {
  squares <- if (result$raw.scale > 0) sort((result$raw.resid * result$raw.scale)^2)[seq_len(result$quan)]
  errors <- quietly(summary(result))
  plane <- from_model(result, errors$sigma^2 * errors$cov.unscaled, errors$df[2L], result$intercept)
  c(plane, list(labels = kept(result$lts.wt > 0), objective = sum(squares)))
}

# An outlier is what summary() of the fit calls one.
from_lmrob <- function(result) {
  weights <- result$rweights
  least <- result$control$eps.outlier
  if (is.function(least)) least <- least(length(weights))
  c(from_model(result), list(labels = kept(weights >= least)))
}

# It has no vcov(). These are the errors of summary(se = "nid"), which is its default from 1,001 rows.
from_rq <- function(result) {
  errors <- quietly(summary(result, covariance = TRUE))
  from_model(result, errors$cov, errors$rdf)
}

# Any model that has coef().
from_model <- function(result, covariance = quietly(stats::vcov(result)),
                       freedom = residual_freedom(result),
                       has_intercept = identical(names(coefficients)[1L], "(Intercept)")) {
  coefficients <- stats::coef(result)
  if (!is.null(dim(coefficients))) stop("the model has several sets of coefficients", call. = FALSE)
  if (anyNA(coefficients)) {
    stop("the carriers are collinear, or the fit failed: R gave NA for a coefficient", call. = FALSE)
  }
  own <- seq_along(coefficients) # vcov() may go on to further parameters
  scale <- residual_scale(result)
  list(
    intercept = if (has_intercept) coefficients[1L],
    slope = if (has_intercept) coefficients[-1L] else coefficients,
    scale = scale,
    vcov = if (NROW(covariance) >= length(own)) as.matrix(covariance)[own, own, drop = FALSE],
    link = if (is.list(result) && inherits(result[["family"]], "family")) result$family$link,
    converged = if (is.list(result)) result[["converged"]],
    extras = list(exact_fit = if (length(scale)) scale == 0, degrees_of_freedom = freedom)
  )
}

residual_scale <- function(result) {
  if (inherits(result, c("lts", "lmrob", "lqs"))) return(result$scale[1L])
  if (inherits(result, "rlm")) return(result$s)
  if (class(result)[1L] == "lm" && result$df.residual > 0) stats::sigma(result)
}

# Those of the t tests that summary() prints, or NULL for z tests.
residual_freedom <- function(result) {
  if (inherits(result, "rlm")) return(length(result$residuals) - length(stats::coef(result)))
  is_z <- inherits(result, c("glmrob", "negbin")) ||
    (inherits(result, "glm") && result$family$family %in% c("binomial", "poisson"))
  if (!is_z && isTRUE(is.finite(freedom <- quietly(stats::df.residual(result))))) freedom
}

# A fit stands without its errors.
quietly <- function(code) tryCatch(suppressWarnings(code), error = function(error) NULL)

kept <- function(is_kept) if (length(is_kept)) is_kept

CONVERSIONS <- list(
  Mclust = from_mclust, tclust = from_tclust, tkmeans = from_tkmeans, kmeans = from_kmeans, mcd = from_mcd,
  Cov = from_cov, Pca = from_pca, prcomp = from_prcomp, lts = from_lts, lmrob = from_lmrob, rq = from_rq
)

# Another class is refused, since its `centers` or `weights` could mean anything.
plain_list <- function(result) {
  known <- match(.class2(result), names(CONVERSIONS), nomatch = 0L)
  if (any(known)) return(CONVERSIONS[[known[known > 0L][1L]]](result))
  is_object <- is.object(result) && !is.data.frame(result)
  if (is_object && is.numeric(quietly(stats::coef(result)))) return(from_model(result))
  if (is.null(result)) stop("the result is NULL, as Mclust's is when no model can be fitted", call. = FALSE)
  if (!is.list(result) || is.null(names(result)) || is_object) {
    stop(
      "robfw cannot read a result of class ", class(result)[1L], ". Use a script whose fit returns a ",
      "named list, such as list(labels = , centers = ).",
      call. = FALSE
    )
  }
  tables <- names(result) %in% c("parameters", "standard_errors", "extras")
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

# Answers Python's requests: one to load a function or a script, and then one for each fit.
#
# Requests and replies go through a file, since R has no binary pipe on every system. A line on standard
# input announces a request, and a line that ends with a secret word announces the reply. If more follows
# the word, the line tells of a file: see files.R.

MOST_WARNINGS <- 50L # as many as R keeps
MOST_CALLS <- 30L

# The reply to a request: the value of `code`, or else its error, and its warnings.
attempt <- function(code) {
  warnings <- calls <- character()
  note_warning <- function(warning) {
    if (getOption("warn") >= 2L) return() # the script has asked for an error
    if (getOption("warn") >= 0L && length(warnings) < MOST_WARNINGS) {
      warnings <<- union(warnings, conditionMessage(warning))
    }
    if (!is.null(muffle <- findRestart("muffleWarning"))) invokeRestart(muffle)
  }
  note_calls <- function(error) calls <<- users_calls()
  describe <- function(error) {
    list(
      error = conditionMessage(error),
      calls = calls,
      skipped = inherits(error, "not_applicable"),
      missing = if (inherits(error, "packageNotFoundError")) error$package
    )
  }
  reply <- tryCatch(
    withCallingHandlers(
      list(value = suppressPackageStartupMessages(code)),
      warning = note_warning,
      error = note_calls
    ),
    error = describe
  )
  c(reply, list(warnings = warnings))
}

# The calls under way, from below `evaluate` and its two frames of `eval` to above the handler that asks.
users_calls <- function() {
  frames <- seq_len(sys.parent() - 1L)
  ours <- Position(function(frame) identical(sys.function(frame), evaluate), frames, right = TRUE)
  calls <- utils::tail(sys.calls()[frames[which(frames > ours + 2L)]], MOST_CALLS)
  lines <- vapply(calls, function(call) substr(deparse(call, 100L, nlines = 1L), 1L, 100L), "")
  lines[!startsWith(lines, ".handleSimpleError")]
}

# The user's code is compiled as it would be anywhere. Compiling ours would add to the time of the first fits.
evaluate <- function(code, environment) {
  compiler::enableJIT(JIT_LEVEL)
  on.exit(compiler::enableJIT(0L))
  eval(code, environment)
}

run_script <- function(code, seed) {
  set.seed(seed, "default", "default", "default")
  if (length(code)) {
    evaluate(code, globalenv())
    set.seed(seed) # again, since the script may set a seed of its own for all trials
  }
}

# A function and a script come to the same: code to run before each fit, and the name to call after it.
load_method <- function(request) {
  if (!is.null(request$folder) && dir.exists(request$folder)) setwd(request$folder)
  if (is.null(request$script)) {
    code <- NULL
    within <- function(operator, name) call(operator, as.name(request$package), as.name(name))
    named <- unname(Map(within, c("::", ":::")[seq_along(request$functions)], request$functions))
  } else {
    code <- parse(text = request$script, srcfile = request$name, keep.source = FALSE, encoding = "UTF-8")
    named <- list(quote(fit))
  }
  # Mclust, for one, finds its own helpers only on the search path.
  if (is.null(code)) library(request$package, character.only = TRUE, warn.conflicts = FALSE)
  sourced <- files_sourced_by(run_script(code, 0L))
  needs <- needs_of(code, sourced)
  if (length(needs$missing)) {
    stop(errorCondition("packages are missing", package = needs$missing, class = "packageNotFoundError"))
  }
  lapply(needs$packages, loadNamespace)
  if (!is.null(code) && !is.function(globalenv()$fit)) stop("it defines no function named fit", call. = FALSE)

  packages <- contributed(loadedNamespaces())
  description <- list(
    arguments = lapply(named, function(name) as.character(names(formals(args(eval(name, globalenv())))))),
    problem = globalenv()$problem,
    version = R.version.string,
    packages = lapply(`names<-`(packages, packages), function(name) unname(getNamespaceVersion(name))),
    helpers = needs$files,
    hashes = unname(tools::md5sum(needs$files)),
    installed = c(R.home(), .libPaths(), file.path(find.package(packages), "DESCRIPTION"))
  )
  attached <- sub("^package:", "", grep("^package:", search(), value = TRUE))
  restore <- state_restorer(intersect(packages, c(needs$packages, attached)))
  list(description = description, code = code, name = named[[1L]], restore = restore)
}

# The data go by name, as they would at the prompt: functions keep their call, and print it in errors.
fit_method <- function(method, request) {
  frame <- new.env(parent = globalenv())
  x <- request$x
  last <- ncol(x)
  params <- request$params
  data <- switch(request$form,
    matrix = {
      frame$x <- x
      list(quote(x))
    },
    xy = {
      frame$x <- x[, -last, drop = FALSE]
      frame$y <- x[, last]
      list(quote(x), quote(y))
    },
    formula = {
      frame$data <- as.data.frame(`colnames<-`(x, c(sprintf("x%d", seq_len(last - 1L)), "y")))
      for (dummies in request$factors) { # as one factor, since some methods treat those apart
        frame$data[[dummies[1L]]] <- factor(x[, dummies, drop = FALSE] %*% seq_along(dummies))
      }
      frame$data[unlist(lapply(request$factors, `[`, -1L))] <- NULL
      formula <- if (isFALSE(params[["intercept"]])) quote(y ~ . - 1) else quote(y ~ .)
      params[["intercept"]] <- NULL
      list(formula, data = quote(data))
    }
  )
  if (!is.null(frame$w <- request$weights)) data$weights <- quote(w)
  run_script(method$code, request$seed)
  result <- evaluate(as.call(c(method$name, data, params)), frame)
  plain_list(result)
}

next_request <- function(mailbox) {
  input <- file("stdin")
  on.exit(close(input))
  if (length(readLines(input, 1L))) read_file(mailbox)
}

serve <- function() {
  mailbox <- Sys.getenv("ROBFW_MAILBOX")
  secret <- Sys.getenv("ROBFW_SECRET")
  Sys.unsetenv(c("ROBFW_MAILBOX", "ROBFW_SECRET")) # a script may print the variables
  watching <- file_watcher(secret)
  method <- NULL
  while (!is.null(request <- next_request(mailbox))) {
    reply <- attempt(
      if (is.null(method)) {
        (method <- load_method(request))$description
      } else {
        watching(fit_method(method, request))
      }
    )
    close_connections()
    reply$is_spent <- is.null(method) || !is.null(attempt(method$restore())[["error"]])
    write_file(reply, mailbox)
    cat(secret, "\n", sep = "")
    flush(stdout())
  }
}

serve()

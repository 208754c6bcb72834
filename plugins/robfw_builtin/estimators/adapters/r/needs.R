# What a script needs: the packages and the other R files that it names.

# Read from the code without running it, since a fit may reach a line only on some samples.
needs_of <- function(code, files = character()) {
  required <- optional <- character()

  follow <- function(path) {
    if (!utils::file_test("-f", path) || (path <- normalizePath(path)) %in% files) return()
    files <<- c(files, path)
    visit(tryCatch(parse(path, keep.source = FALSE), error = function(error) NULL))
  }

  note_package <- function(call) {
    name <- as.character(call[[1L]])
    is_literal <- is.character(call[[2L]]) || (is.name(call[[2L]]) && !"character.only" %in% names(call))
    if (name %in% c("::", ":::", "library", "require") && is_literal) {
      required <<- c(required, as.character(call[[2L]]))
    } else if (name %in% c("requireNamespace", "loadNamespace") && is.character(call[[2L]])) {
      optional <<- c(optional, call[[2L]])
    }
  }

  visit <- function(code) {
    if (is.character(code) && length(code) == 1L && grepl("[.][Rr]$", code)) follow(code)
    if (is.call(code) && is.name(code[[1L]]) && length(code) > 1L) note_package(code)
    if (is.call(code) || is.expression(code) || is.pairlist(code)) lapply(as.list(code), visit)
  }

  given <- files
  files <- character()
  lapply(given, follow)
  visit(code)
  packages <- unique(c(required, optional))
  is_installed <- vapply(packages, function(name) nzchar(system.file(package = name)), NA)
  list(packages = packages[is_installed], missing = setdiff(packages[!is_installed], optional), files = files)
}

# The files that are sourced while `code` is evaluated, which tells those whose paths are computed.
files_sourced_by <- function(code) {
  files <- character()
  watched <- function(file, ...) {
    if (!missing(file) && is.character(file)) files <<- c(files, normalizePath(file, mustWork = FALSE))
    call <- sys.call()
    call[[1L]] <- source
    eval.parent(call)
  }
  attach(list(source = watched), name = "robfw", warn.conflicts = FALSE)
  on.exit(detach("robfw"))
  code
  files
}

# Without R's own packages, for which R's version stands.
contributed <- function(packages) {
  Filter(function(name) !identical(utils::packageDescription(name, fields = "Priority"), "base"), packages)
}

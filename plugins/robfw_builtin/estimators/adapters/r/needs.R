# What a script needs: the packages and the other R files that it names.

# Read from the code without running it, since a fit may reach a line only on some samples.
needs_of <- function(code, sourced) {
  required <- optional <- files <- character()

  follow <- function(path) {
    if (!utils::file_test("-f", path) || (path <- normalizePath(path)) %in% files) return()
    files <<- c(files, path)
    visit(tryCatch(parse(path, keep.source = FALSE), error = function(error) NULL))
  }

  note_package <- function(call) {
    name <- as.character(call[[1L]])
    if (name %in% c("::", ":::")) {
      required <<- c(required, as.character(call[[2L]]))
    } else if (name %in% c("library", "require", "loadNamespace", "requireNamespace")) {
      call <- tryCatch(match.call(get(name), call), error = function(error) NULL)
      is_bare <- is.name(call$package) && name %in% c("library", "require") && is.null(call$character.only)
      package <- if (is_bare || is.character(call$package)) as.character(call$package)
      if (name == "requireNamespace") optional <<- c(optional, package) else required <<- c(required, package)
    }
  }

  visit <- function(code) {
    if (is.character(code) && length(code) == 1L && grepl("[.][Rr]$", code)) follow(code)
    if (is.call(code) && is.name(code[[1L]]) && length(code) > 1L) note_package(code)
    if (is.call(code) || is.expression(code) || is.pairlist(code)) lapply(as.list(code), visit)
  }

  lapply(sourced, follow)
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

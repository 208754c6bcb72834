# Undoing what a fit has changed in R, so that no result depends on which fits came before it.
# A fork for each fit would do that too, but costs more than a small fit, and Windows has none.

# The namespaces of these packages and the environments in them, which is where packages keep their options.
package_environments <- function(packages) {
  namespaces <- lapply(packages, asNamespace)
  held <- lapply(namespaces, function(namespace) {
    values <- bindings(namespace)
    is_own <- function(value) is.environment(value) && !is.object(value) && !nzchar(environmentName(value))
    Filter(is_own, values[!startsWith(names(values), ".__")]) # those are R's tables of methods
  })
  c(namespaces, unlist(held, use.names = FALSE))
}

bindings <- function(environment) as.list.environment(environment, all.names = TRUE)

restore_bindings <- function(environment, saved) {
  now <- bindings(environment)
  if (identical(now, saved)) return()
  rm(list = setdiff(names(now), names(saved)), envir = environment)
  for (name in changed(now, saved)) {
    if (name %in% names(now)) {
      if (bindingIsActive(name, environment)) next
      unlockBinding(name, environment)
    }
    assign(name, saved[[name]], envir = environment)
  }
}

changed <- function(now, saved) Filter(function(name) !identical(now[name], saved[name]), names(saved))

restore_options <- function(saved) {
  now <- as.list(.Options)
  if (identical(now, saved)) return()
  added <- setdiff(names(now), names(saved))
  options(c(saved[changed(now, saved)], `names<-`(vector("list", length(added)), added)))
}

restore_variables <- function(saved) {
  now <- variables()
  if (identical(now, saved)) return()
  Sys.unsetenv(setdiff(names(now), names(saved)))
  if (length(different <- changed(now, saved))) do.call(Sys.setenv, as.list(saved[different]))
}

variables <- function() unclass(Sys.getenv())

LOCALE_CATEGORIES <- c("LC_COLLATE", "LC_CTYPE", "LC_MONETARY", "LC_NUMERIC", "LC_TIME")

locales <- function() vapply(LOCALE_CATEGORIES, Sys.getlocale, "")

# closeAllConnections() would also collect the garbage, which takes longer than most fits.
close_connections <- function() {
  while (sink.number()) sink()
  sink(type = "message")
  for (number in setdiff(getAllConnections(), 0:2)) try(close(getConnection(number)), silent = TRUE)
}

search_path <- function() lapply(seq_along(search()), as.environment)

restore_search_path <- function(saved) {
  now <- search_path()
  if (identical(now, saved)) return()
  is_added <- !vapply(now, function(each) any(vapply(saved, identical, NA, each)), NA)
  for (position in which(is_added) - seq_len(sum(is_added)) + 1L) detach(pos = position, force = TRUE)
  stopifnot(identical(search_path(), saved))
}

# Returns a function that brings R back to its present state, but with an empty workspace. That function
# stops if it cannot, as after a fit that has unloaded a package.
state_restorer <- function(packages) {
  environments <- package_environments(packages)
  contents <- lapply(environments, bindings)
  saved <- list(
    options = as.list(.Options), variables = variables(), locale = Sys.getlocale(), locales = locales(),
    search_path = search_path(), namespaces = loadedNamespaces(), libraries = .libPaths(), folder = getwd()
  )

  function() {
    rm(list = names(globalenv()), envir = globalenv())
    restore_search_path(saved$search_path)
    if (!identical(loadedNamespaces(), saved$namespaces)) {
      stopifnot(saved$namespaces %in% loadedNamespaces())
      saved$namespaces <<- loadedNamespaces()
      # A package sets its options as it loads, and will not load again.
      saved$options <<- c(saved$options, as.list(.Options)[!names(.Options) %in% names(saved$options)])
    }
    for (i in seq_along(environments)) restore_bindings(environments[[i]], contents[[i]])
    restore_options(saved$options)
    restore_variables(saved$variables)
    if (Sys.getlocale() != saved$locale) Map(Sys.setlocale, LOCALE_CATEGORIES, saved$locales)
    if (!identical(.libPaths(), saved$libraries)) .libPaths(saved$libraries)
    setwd(saved$folder)
  }
}

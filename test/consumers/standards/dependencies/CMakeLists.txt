find_package(cudag 0.3 REQUIRED)
set_target_properties(cudag::cudag cudag::auto cudag::intercept PROPERTIES IMPORTED_GLOBAL TRUE)

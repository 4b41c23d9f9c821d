find_package(cudag 0.3 REQUIRED)
set_target_properties(cudag::cudag cudag::intercept PROPERTIES IMPORTED_GLOBAL TRUE)

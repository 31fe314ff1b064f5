# A build for finding faults. The first finding ends the process, and LeakSanitizer runs at its exit.
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
add_compile_options(${sanitizers} -g1 -fno-omit-frame-pointer)
add_link_options(${sanitizers})
add_compile_definitions(LAM_SANITIZE)

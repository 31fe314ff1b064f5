# Part of Lamina's build, and also a project of its own that uses an installed copy.
cmake_minimum_required(VERSION 3.21)
project(lamina_examples LANGUAGES C)

if(NOT TARGET lamina::lamina)
  find_package(lamina 0.1 REQUIRED)
endif()

foreach(example IN ITEMS gaussian_process kalman)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE lamina::lamina m)
endforeach()

/* The BLAS that the build found. Only a build with one compiles what includes this. */
#ifndef LAM_CPU_BLAS_LIBRARY_H
#define LAM_CPU_BLAS_LIBRARY_H

#if defined(LAM_BLAS_MKL)
#include <mkl_cblas.h>
#include <mkl_service.h>
#else
#include <cblas.h>
#endif

#include "cpu/blas_names.h"
#include "cpu/cpu.h"

#endif

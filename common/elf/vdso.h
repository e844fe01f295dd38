/* The vDSO, which every 64-bit process of one boot shares. */
#pragma once

#define VDSO_PATH "[vdso]"

/* A descriptor of a copy of this process's, or a negative errno. */
int vdso_open_own(void);

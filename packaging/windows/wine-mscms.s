# For Wine only: the colour-profile functions that Qt imports, each answering "no profile".
    .text
    .globl OpenColorProfileW, CloseColorProfile, GetColorProfileFromHandle, WcsCreateIccProfile
OpenColorProfileW:
CloseColorProfile:
GetColorProfileFromHandle:
WcsCreateIccProfile:
    xor %eax, %eax
    ret

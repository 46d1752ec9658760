; The per-user installer. It packs what build.py left in build\windows.
Unicode true
!ifdef WINE
    Target amd64-unicode  ; this Wine runs no 32-bit program, and NSIS for Windows makes no other
!endif
!include MUI2.nsh
!include ..\..\build\windows\build.nsh

!define TITLE "Trauma survival calculator"
!define PROGRAM "$INSTDIR\${TITLE}.exe"
!define LISTING "Software\Microsoft\Windows\CurrentVersion\Uninstall\trauma-survival"

Name "${TITLE}"
OutFile ..\..\dist\trauma-survival-${VERSION}-windows-x64-setup.exe
RequestExecutionLevel user
ManifestDPIAware true
InstallDir "$LOCALAPPDATA\Programs\trauma-survival"
SetCompressor zlib

VIProductVersion ${VERSION}.0
VIAddVersionKey ProductName "${TITLE}"
VIAddVersionKey FileDescription "${TITLE} setup"
VIAddVersionKey ProductVersion ${VERSION}
VIAddVersionKey FileVersion ${VERSION}
VIAddVersionKey LegalCopyright "MIT licence"

!define MUI_ICON ..\..\assets\traumasurv_assets\icon.ico
!define MUI_UNICON ${MUI_ICON}
!define MUI_FINISHPAGE_RUN "${PROGRAM}"
!insertmacro MUI_PAGE_LICENSE ..\..\LICENSE
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

; A running program cannot be deleted, and must not lose its files.
!macro RemoveProgram
    ClearErrors
    Delete "${PROGRAM}"
    Delete "$INSTDIR\trauma-survival.exe"
    ${If} ${Errors}
        MessageBox MB_ICONSTOP "Close the ${TITLE}, then try again." /SD IDOK
        Abort
    ${EndIf}
    !insertmacro DeleteProgram
!macroend

Section
    ${If} ${FileExists} "$INSTDIR\trauma-survival.exe"  ; an earlier version, whose kernels must not remain
        !insertmacro RemoveProgram
    ${EndIf}
    SetOutPath $INSTDIR
    File /r ..\..\build\windows\trauma-survival\*
    WriteUninstaller "$INSTDIR\Uninstall.exe"
    SetOutPath $DOCUMENTS  ; where the shortcut starts, so that files are not saved among the program's
    CreateShortcut "$SMPROGRAMS\${TITLE}.lnk" "${PROGRAM}"
    WriteRegStr HKCU "${LISTING}" DisplayName "${TITLE}"
    WriteRegStr HKCU "${LISTING}" DisplayVersion ${VERSION}
    WriteRegStr HKCU "${LISTING}" DisplayIcon "${PROGRAM}"
    WriteRegStr HKCU "${LISTING}" UninstallString '"$INSTDIR\Uninstall.exe"'
    WriteRegDWORD HKCU "${LISTING}" NoModify 1
    WriteRegDWORD HKCU "${LISTING}" NoRepair 1
SectionEnd

Section Uninstall
    !insertmacro RemoveProgram
    Delete "$INSTDIR\Uninstall.exe"
    RMDir $INSTDIR  ; only if the user kept nothing there
    Delete "$SMPROGRAMS\${TITLE}.lnk"
    DeleteRegKey HKCU "${LISTING}"
SectionEnd

"""The style sheet, the palette and factories for styled widgets.

A widget's `role` property selects its style: "card", "heading", "figure", "score", "small", "muted",
"error", "caution" or "primary".
"""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QIcon, QPalette, QResizeEvent
from PySide6.QtWidgets import QApplication, QFrame, QLabel, QPushButton, QScrollArea, QWidget

from traumasurv.charts.base import ASSETS_DIRECTORY, Theme, create_font

STYLE_SHEET = """
[role="card"], QTabWidget::pane {{ background: {surface}; border: 1px solid {border}; border-radius: 6px; }}
QTabWidget#views::pane {{ background: {window}; border: none; }}
QTabBar {{ qproperty-drawBase: 0; }}
QTabBar::tab {{ padding: 5px 14px; color: {muted}; border: none; border-bottom: 2px solid transparent; }}
QTabBar::tab:selected, QTabBar::tab:hover {{ color: {text}; }}
QTabBar::tab:selected {{ border-bottom-color: {accent}; }}
QTabBar::tab:focus {{ background: {grid}; }}
[role="heading"] {{ font-weight: bold; }}
[role="figure"] {{ font-size: 36px; font-weight: bold; }}
[role="score"] {{ font-size: 15px; font-weight: bold; }}
[role="small"] {{ font-size: 12px; }}
[role="muted"] {{ color: {muted}; font-size: 12px; }}
[role="error"] {{ color: {died}; font-size: 12px; font-weight: bold; }}
[role="caution"] {{ background: {caution}; border-radius: 4px; padding: 1px 0; font-size: 12px; }}
QPushButton {{ background: {surface}; border: 1px solid {border}; border-radius: 4px; padding: 5px 10px; }}
#entry QPushButton {{ padding: 5px 6px; }}
QPushButton:hover, QPushButton:focus {{ border-color: {accent}; }}
QPushButton:pressed {{ background: {grid}; }}
QPushButton[role="primary"] {{ background: {accent}; border-color: {accent}; color: {surface}; }}
QPushButton[role="primary"]:focus {{ border-color: {text}; }}
QPushButton:disabled {{ background: {window}; border-color: {border}; color: {muted}; }}
QLineEdit, QComboBox, QPlainTextEdit {{
    background: {surface}; border: 1px solid {border}; border-radius: 4px; padding: 2px 4px;
}}
QLineEdit:disabled, QPlainTextEdit:disabled {{ background: {window}; }}
QComboBox {{ padding-left: 6px; combobox-popup: 0; }}
QComboBox::drop-down {{ border: none; width: 20px; }}
QComboBox::down-arrow {{ image: url("{arrow}"); width: 10px; height: 10px; }}
QComboBox[state="unknown"], QComboBox:disabled {{ color: {muted}; }}
QLineEdit:focus, QComboBox:focus, QPlainTextEdit:focus {{ border: 2px solid {accent}; padding: 1px 3px; }}
QComboBox:focus {{ padding-left: 5px; }}
QLineEdit[state="refused"], QComboBox[state="refused"] {{ border-color: {died}; background: {caution}; }}
QScrollArea[role="bare"], QScrollArea[role="bare"] > * > #content {{ background: transparent; }}
#slim {{ background: transparent; width: 10px; }}
#slim::handle {{ background: {muted}; border-radius: 3px; margin-left: 4px; min-height: 30px; }}
#slim::add-line, #slim::sub-line {{ height: 0; }}
#slim::add-page, #slim::sub-page {{ background: none; }}
QComboBox QTreeView::item {{ padding: 3px 6px; }}
QComboBox QTreeView::item:selected {{ background: {accent}; color: {surface}; }}
QStatusBar::item {{ border: none; }}
QToolTip {{ background: {surface}; color: {text}; border: 1px solid {border}; padding: 4px; }}
"""


def apply_theme(window: QWidget, theme: Theme) -> None:
    """Apply `theme` to the application palette and to the style sheet of `window`, and set the font."""
    role = QPalette.ColorRole
    palette = QPalette(QColor(theme.window))
    for color, roles in (
        (theme.window, [role.Window, role.AlternateBase]),
        (theme.surface, [role.Base, role.Button, role.HighlightedText]),
        (theme.text, [role.WindowText, role.Text, role.ButtonText]),
        (theme.muted, [role.PlaceholderText]),
        (theme.accent, [role.Highlight, role.Link, role.Accent]),
    ):
        for color_role in roles:
            palette.setColor(color_role, QColor(color))
    for color_role in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, color_role, QColor(theme.muted))
    QApplication.setPalette(palette)
    QApplication.setFont(create_font(13))
    arrow_path = str(ASSETS_DIRECTORY / "arrow.svg").replace("\\", "/")
    window.setStyleSheet(STYLE_SHEET.format(accent=theme.accent, arrow=arrow_path, **vars(theme)))


def load_window_icon() -> QIcon:
    return QIcon(str(ASSETS_DIRECTORY / "icon.png"))


def create_label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    """Create a label with style `role`. `text` is never parsed as markup, since it may come from a file."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setProperty("role", role)
    label.setWordWrap(wrap)
    if wrap:
        label.setAlignment(Qt.AlignmentFlag.AlignTop)
    return label


def set_label_text(label: QLabel, text: str) -> None:
    """Set the `text` of `label`, and hide the label if `text` is empty."""
    label.setText(text)
    label.setVisible(bool(text))


def create_button(text: str, on_click: Callable[[], object], role: str = "") -> QPushButton:
    """Create a button with style `role` that calls `on_click` without arguments."""
    button = QPushButton(text)
    button.setAccessibleName(text.removesuffix("…"))
    button.setProperty("role", role)
    button.setAutoDefault(True)  # Enter activates the focused button
    button.clicked.connect(lambda: on_click())
    return button


def create_dialog_button(text: str, on_click: Callable[[], object]) -> QPushButton:
    """Create a button that is never the default, so that Enter in a text field does not activate it."""
    button = QPushButton(text, autoDefault=False)
    button.clicked.connect(lambda: on_click())
    return button


def create_card_frame() -> QFrame:
    frame = QFrame()
    frame.setProperty("role", "card")
    return frame


class MinHeightContainer(QWidget):
    """Requests `min_height` pixels regardless of the size hint of `child`, and resizes `child` to fill it."""

    def __init__(self, child: QWidget, min_height: int) -> None:
        super().__init__()
        self._child = child
        child.setParent(self)
        self.setMinimumHeight(min_height)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._child.resize(event.size())


def create_scroll_area(content: QWidget) -> QScrollArea:
    """Wrap `content` in a frameless scroll area, so that a short window scrolls it and does not shrink it."""
    area = QScrollArea(widgetResizable=True)
    area.setProperty("role", "bare")
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.verticalScrollBar().setObjectName("slim")
    content.setObjectName("content")
    area.setWidget(content)
    return area


def set_style_property(widget: QWidget, name: str, value: str) -> None:
    """Set the style sheet property `name` of `widget` to `value`, and repolish the widget if it changed."""
    if widget.property(name) != value:
        widget.setProperty(name, value)
        widget.style().polish(widget)
        widget.update()

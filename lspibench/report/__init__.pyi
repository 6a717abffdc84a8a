from .comparison import Comparison as Comparison
from .comparison import compare as compare
from .fit_page import write_fit_report as write_fit_report
from .pages import write_index as write_index
from .pages import write_report as write_report
from .terminal import summary as summary
